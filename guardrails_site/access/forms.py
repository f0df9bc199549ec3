from django.forms.renderers import TemplatesSetting


class Renderer(TemplatesSetting):
    """`{{ form }}` and `{{ field.as_field_group }}` in the desk's style."""

    form_template_name = "desk/parts/form.html"
    field_template_name = "desk/parts/field.html"
